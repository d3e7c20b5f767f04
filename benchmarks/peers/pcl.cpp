// PCL's usual route to a sphere, behind a C interface. pcl.py builds and calls it.
#include <malloc.h>

#include <chrono>
#include <cstdint>

#include <pcl/console/print.h>
#include <pcl/conversions.h>
#include <pcl/filters/crop_box.h>
#include <pcl/point_types.h>
#include <pcl/sample_consensus/ransac.h>
#include <pcl/sample_consensus/sac_model_sphere.h>

using Point = pcl::PointXYZ;
using Cloud = pcl::PointCloud<Point>;

struct Settings {
  double threshold, min_radius, max_radius;
  int iterations;
};

// The steps of SACSegmentation::segment with setOptimizeCoefficients(true).
// Writes the centre and radius, and returns the number of inliers, 0 if there is no sphere.
static int segment(const Cloud::ConstPtr &cloud, const Settings &settings, double *sphere) {
  if (cloud->size() < 4) return 0;
  auto model = pcl::make_shared<pcl::SampleConsensusModelSphere<Point>>(cloud);
  model->setRadiusLimits(settings.min_radius, settings.max_radius);
  pcl::RandomSampleConsensus<Point> ransac(model, settings.threshold);
  ransac.setMaxIterations(settings.iterations);
  if (!ransac.computeModel()) return 0;
  pcl::Indices inliers;
  Eigen::VectorXf rough, refined;
  ransac.getInliers(inliers);
  ransac.getModelCoefficients(rough);
  model->optimizeModelCoefficients(inliers, rough, refined);
  for (int i = 0; i < 4; ++i) sphere[i] = refined[i];
  // A refined radius outside the limits selects nothing, but PCL still reports that sphere.
  pcl::Indices selected;
  model->selectWithinDistance(refined, settings.threshold, selected);
  return static_cast<int>(selected.empty() ? inliers.size() : selected.size());
}

extern "C" {

void prepare() {
  pcl::console::setVerbosityLevel(pcl::console::L_ALWAYS);
  // Keep freed memory, or every large cloud pays for its page faults again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

int fit_sphere(const float *xyz, int count, const Settings *settings, double *sphere) {
  auto cloud = pcl::make_shared<Cloud>();
  for (int i = 0; i < count; ++i) cloud->emplace_back(xyz[3 * i], xyz[3 * i + 1], xyz[3 * i + 2]);
  return segment(cloud, *settings, sphere);
}

pcl::PCLPointCloud2 *new_message(const std::uint8_t *data, int height, int width, int point_step,
                                 int row_step, const int *offsets) {
  auto *message = new pcl::PCLPointCloud2;
  message->height = height;
  message->width = width;
  message->point_step = point_step;
  message->row_step = row_step;
  message->is_dense = false;
  message->data.assign(data, data + std::size_t(height) * row_step);
  const char *names[] = {"x", "y", "z"};
  for (int i = 0; i < 3; ++i)
    message->fields.push_back({names[i], pcl::uindex_t(offsets[i]), pcl::PCLPointField::FLOAT32, 1});
  return message;
}

void delete_message(pcl::PCLPointCloud2 *message) { delete message; }

// Convert once, then crop and segment for each box (lower corner, upper corner).
double process_message(const pcl::PCLPointCloud2 *message, const float *boxes, int box_count,
                       const Settings *settings, double *spheres, int *inliers) {
  const auto start = std::chrono::steady_clock::now();
  auto cloud = pcl::make_shared<Cloud>();
  pcl::fromPCLPointCloud2(*message, *cloud);
  for (int i = 0; i < box_count; ++i) {
    const float *box = boxes + 6 * i;
    auto inside = pcl::make_shared<Cloud>();
    pcl::CropBox<Point> crop;
    crop.setMin({box[0], box[1], box[2], 1});
    crop.setMax({box[3], box[4], box[5], 1});
    crop.setInputCloud(cloud);
    crop.filter(*inside);
    inliers[i] = segment(inside, *settings, spheres + 4 * i);
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}
}
